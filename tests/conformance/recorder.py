"""An observer that keeps all that it hears."""

from saga_result import Observer


class Recorder(Observer):
    def __init__(self):
        self.heard = []

    def on_start(self, start):
        self.heard.append(start)

    def on_event(self, event):
        self.heard.append(event)

    def on_end(self, end):
        self.heard.append(end)
