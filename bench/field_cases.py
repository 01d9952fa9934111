"""The programs of field.py. Each sets its work up, untimed, and returns a job of a few seconds."""

import csv
import gzip
import itertools
import math
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

GRAPH, SENTENCES = "fb15k237.npz", "sentiment_sentences.csv.gz"
Job = Callable[[], float]


class Case(NamedTuple):
    package: str
    set_up: Callable[[str, Path], Job]  # from a device, and the folder of data files
    data: str | None = None  # the file that it reads


def triples(data: Path, count: int, entities: int | None = None) -> Any:
    rows = np.load(data / GRAPH)["train"].astype("int64")
    if entities:
        rows = rows[(rows[:, 0] < entities) & (rows[:, 2] < entities)]
    return rows[:count]


def sentences(data: Path, count: int) -> list[str]:
    with gzip.open(data / SENTENCES, "rt", encoding="utf-8") as file:
        rows = list(itertools.islice(csv.DictReader(file), count))
    return [max(row.values(), key=len) for row in rows]


def training(
    parameters: Iterable[nn.Parameter], loss: Callable[[], Any], steps: int, rate: float = 1e-3
) -> Job:
    optimizer = torch.optim.AdamW(parameters, rate)

    def job() -> float:
        for _ in range(steps):
            optimizer.zero_grad()
            value = loss()
            value.backward()
            optimizer.step()
            last: float = value.item()
        return last

    return job


def knowledge_graph(model: str, loop: str, width: int, epochs: int, inverse: bool = True) -> Case:
    def make(device: str, data: Path) -> Job:
        from pykeen.models import model_resolver
        from pykeen.training import training_loop_resolver
        from pykeen.triples import TriplesFactory

        rows = triples(data, 4000, entities=1000).astype(str)
        graph = TriplesFactory.from_labeled_triples(rows, create_inverse_triples=inverse)
        net = model_resolver.make(model, triples_factory=graph, embedding_dim=width, random_seed=0)
        trainer = training_loop_resolver.make(loop, model=net.to(device), triples_factory=graph)
        return lambda: trainer.train(graph, num_epochs=epochs, batch_size=256, use_tqdm=False)[-1]

    return Case("pykeen", make, GRAPH)


def variational_regression(device: str, _: Path) -> Job:
    import pyro
    import pyro.distributions as dist

    x = torch.randn(2000, 20).to(device)
    counts = torch.poisson(torch.full((2000,), 3.0)).to(device)

    def model() -> None:
        weights = pyro.sample("weights", dist.Normal(x.new_zeros(20), 1.0).to_event(1))
        spread = pyro.sample("spread", dist.Gamma(x.new_tensor(2.0), 1.0))
        with pyro.plate("rows", len(x)):
            pyro.sample("counts", dist.NegativeBinomial(spread, logits=x @ weights), obs=counts)

    pyro.clear_param_store()
    guide = pyro.infer.autoguide.AutoNormal(model)
    svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({"lr": 0.01}), pyro.infer.Trace_ELBO())
    return lambda: [svi.step() for _ in range(300)][-1]


def burgers(device: str, _: Path) -> Job:
    """A physics-informed network: the loss holds second derivatives."""
    hidden = [layer for _ in range(3) for layer in (nn.Linear(40, 40), nn.Tanh())]
    net = nn.Sequential(nn.Linear(2, 40), nn.Tanh(), *hidden, nn.Linear(40, 1)).to(device)
    x, t = (torch.rand(4096, 1).to(device).requires_grad_() for _ in range(2))

    def slope(u: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return torch.autograd.grad(u, v, torch.ones_like(u), create_graph=True)[0]

    def loss() -> Any:
        u = net(torch.cat([x, t], 1))
        u_x = slope(u, x)
        residual = slope(u, t) + u * u_x - 0.01 / math.pi * slope(u_x, x)
        return residual.square().mean() + (u + torch.sin(math.pi * x)).square().mean()

    return training(net.parameters(), loss, 80)


def policy_gradient(device: str, _: Path) -> Job:
    """Tiny tensors, and a read for every action."""
    net = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4))
    net, states = net.to(device), torch.randn(100, 8)

    def loss() -> Any:
        terms = []
        for state in states:
            policy = torch.distributions.Categorical(logits=net(state.to(device)))
            action = policy.sample()
            terms.append(-policy.log_prob(action) * (1.0 + action.item()))
        return torch.stack(terms).mean()

    return training(net.parameters(), loss, 40)


def graph_attention(device: str, data: Path) -> Job:
    sources, relations, targets = torch.from_numpy(triples(data, 100_000)).to(device).T
    x = torch.randn(14541, 64).to(device)
    labels = torch.zeros(14541, dtype=torch.long, device=device)
    labels.scatter_reduce_(0, sources, relations % 8, "amax")
    net = nn.ModuleList([nn.Linear(64, 64), nn.Linear(16, 2), nn.Linear(64, 8)]).to(device)

    def loss() -> Any:
        h = net[0](x).view(-1, 4, 16)
        sent, received = net[1](h).unbind(-1)
        scores = F.leaky_relu(sent[sources] + received[targets], 0.2)
        at = targets[:, None].expand_as(scores)
        top = torch.zeros_like(sent).scatter_reduce(0, at, scores.detach(), "amax")
        weights = (scores - top[targets]).exp()
        weights = weights / (torch.zeros_like(sent).index_add(0, targets, weights)[targets] + 1e-9)
        mixed = torch.zeros_like(h).index_add(0, targets, h[sources] * weights[..., None])
        return F.cross_entropy(net[2](F.elu(mixed.flatten(1))), labels)

    return training(net.parameters(), loss, 20)


def generation(name: str, kind: str, prompt: str, tokens: int, **options: Any) -> Case:
    def make(device: str, _: Path) -> Job:
        import transformers

        model = getattr(transformers, kind).from_pretrained(name).to(device).float()
        inputs = transformers.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt")
        lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens}

        def job() -> float:
            ids = model.generate(**inputs.to(device), **lengths, **options)[0].tolist()
            return zlib.crc32(str(ids).encode())

        return job

    return Case("transformers", make)


def fine_tuning(device: str, data: Path) -> Job:
    """Batches are padded to their longest sentence, so the shapes keep changing."""
    import transformers

    name = "distilbert/distilbert-base-uncased"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).to(device).train()
    tokenizer, texts = transformers.AutoTokenizer.from_pretrained(name), sentences(data, 48)
    batches = (
        tokenizer(texts[i : i + 8], padding=True, return_tensors="pt") for i in range(0, 48, 8)
    )
    labels = (torch.arange(8) % 2).to(device)

    def loss() -> Any:
        return model(**next(batches).to(device), labels=labels).loss

    return training(model.parameters(), loss, 6, rate=2e-5)


def image_model(name: str, steps: int, *, train: bool, channels_last: bool = False) -> Case:
    def make(device: str, _: Path) -> Job:
        import torchvision

        layout = torch.channels_last if channels_last else torch.contiguous_format
        net = torchvision.models.get_model(name, num_classes=10).to(device, memory_format=layout)
        images = torch.randn(16, 3, 96, 96).to(device, memory_format=layout)
        labels = torch.randint(10, (16,)).to(device)

        def loss() -> Any:
            return F.cross_entropy(net(images), labels)

        if train:
            return training(net.parameters(), loss, steps, rate=1e-6)
        net.eval()
        return torch.no_grad()(lambda: [loss().item() for _ in range(steps)][-1])

    return Case("torchvision", make)


CASES = {
    "conve": knowledge_graph("ConvE", "lcwa", 36, 6),
    "rgcn": knowledge_graph("RGCN", "slcwa", 32, 1, inverse=False),
    "pyro-svi": Case("pyro", variational_regression),
    "burgers": Case("torch", burgers),
    "policy-gradient": Case("torch", policy_gradient),
    "graph-attention": Case("torch", graph_attention, GRAPH),
    "gpt2-sampling": generation(
        "distilbert/distilgpt2", "AutoModelForCausalLM", "The cell divides when", 64,
        do_sample=True, top_k=50, top_p=0.9, repetition_penalty=1.2,
    ),
    "t5-beams": generation(
        "google-t5/t5-small", "AutoModelForSeq2SeqLM",
        "translate English to German: The cells were counted twice.", 48, num_beams=4,
    ),
    "fine-tuning": Case("transformers", fine_tuning, SENTENCES),
    "resnet-train": image_model("resnet18", 8, train=True),
    "resnet-nhwc": image_model("resnet18", 24, train=False, channels_last=True),
}  # fmt: skip
