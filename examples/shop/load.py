"""Sends the shop a mix of orders, lookups and reports from eight clients, and checks its totals.

python load.py http://127.0.0.1:8000 [REQUESTS]
"""

import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

CLIENTS = 8
FIRST_STOCK = 1_000_000


def sold(address: str) -> Counter[int]:
    """How much of each product the report says was sold. It must never show half an order."""
    with urlopen(f"{address}/?json") as response:
        rows = json.load(response)
    if any(row["stock"] + row["sold"] != FIRST_STOCK for row in rows):
        raise RuntimeError(f"stock and sales disagree: {rows}")
    return Counter({row["id"]: row["sold"] for row in rows})


def run_client(address: str, requests: int, seed: int) -> Counter[int]:
    """Gives how much of each product it has ordered."""
    chance, ordered = random.Random(seed), Counter[int]()
    while requests > 0:
        if chance.random() < 0.1:
            sold(address)
            requests -= 1
            continue
        product, quantity = chance.randint(1, 3), chance.randint(1, 9)
        form = f"product={product}&quantity={quantity}".encode()
        # The answer redirects to the order, which most often another worker then looks up.
        with urlopen(f"{address}/orders", form) as response:
            if json.load(response)["quantity"] != quantity:
                raise RuntimeError(f"{response.url} is not the order that was placed")
        ordered[product] += quantity
        requests -= 2
    return ordered


def main(address: str, requests: int) -> None:
    expected, started = sold(address), time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(run_client, address, requests // CLIENTS, n) for n in range(CLIENTS)]
    for client in clients:
        expected += client.result()
    if sold(address) != expected:
        raise RuntimeError(f"the report says {sold(address)}, but {expected} were ordered")
    print(f"{requests} requests in {time.monotonic() - started:.1f} s, and the totals are right")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 10_000)
