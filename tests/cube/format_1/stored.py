import orchestrator


def run(n: int, d: int, m: int, kind: str, seed: int, noise: float = 0.5, exact: bool = True):
    if (n, seed) == (20, 1):
        raise ValueError("unlucky")
    return {"risk": orchestrator.stream(seed, n).random() + m * d * (kind == "=b")}
