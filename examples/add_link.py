"""Save a link and fetch its metadata at once, then notify: with a limit, a trace and a diagram.

python examples/add_link.py      (needs opentelemetry-sdk)
"""

import asyncio
from dataclasses import dataclass, field

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from returns.result import Failure, Result, Success

from saga_result import Graph, Journal, Saga, plain_step, run_async, step, step_info, with_compensation
from saga_result.otel import Tracing


@dataclass(frozen=True)
class NotFound:
    url: str


@dataclass
class Links:
    titles: dict[str, str]  # Stands for the web.
    saves: dict[str, str] = field(default_factory=dict)  # By key, so that an undo leaves what another run has saved.
    notices: set[str] = field(default_factory=set)

    @property
    def saved(self) -> set[str]:
        return set(self.saves.values())

    def add(self, url: str) -> Saga[str, NotFound]:
        graph = Graph[NotFound]()
        saved = graph.add("save", with_compensation(self.save(url), self.delete))
        title = graph.add("fetch", self.fetch_title(url))
        notice = graph.add("notify", self.notify, saved, title)
        return graph.build(notice, limit=2)

    @plain_step
    async def save(self, url: str) -> str:
        self.saves[step_info().key] = url
        return url

    @step
    async def delete(self, url: str) -> None:
        self.saves.pop(step_info().action_key or "", None)

    @step(timeout=5)
    async def fetch_title(self, url: str) -> Result[str, NotFound]:
        await asyncio.sleep(0)
        return Success(self.titles[url]) if url in self.titles else Failure(NotFound(url))

    @plain_step
    async def notify(self, url: str, title: str) -> str:
        self.notices.add(notice := f"Saved {title} ({url})")
        return notice


async def main() -> None:
    provider = TracerProvider()
    exporter = ConsoleSpanExporter(formatter=lambda span: f"span: {span.name}\n")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    links = Links({"https://example.com/": "Example"})
    for url in ("https://example.com/", "https://example.com/missing"):
        journal = Journal()
        result = await run_async(links.add(url), observers=[journal, Tracing(provider)])
        print(f"{result}\nsaved: {links.saved}\n{journal.to_mermaid()}\n")


if __name__ == "__main__":
    asyncio.run(main())
