"""A shop whose workers all take orders, while its front page reports on them.

pip install flask gunicorn
gunicorn --workers 4 --preload --bind 127.0.0.1:8000 app:app

Open http://127.0.0.1:8000, or run `python load.py http://127.0.0.1:8000`.
"""

import os
import threading
from contextlib import closing
from pathlib import Path

from flask import Flask, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

import siltdb

LOCATION = os.environ.get("SHOP_DB", "shop.db")

app = Flask(__name__)
this_thread = threading.local()

# With --preload this runs once, before the workers are forked. Each of them connects by itself.
with closing(siltdb.connect(LOCATION)) as setup:
    setup.executescript(Path(__file__).with_name("schema.sql").read_text())


def database() -> siltdb.Connection:
    """The thread's connection, which stays open so that its cache and its plans do."""
    if not hasattr(this_thread, "connection"):
        this_thread.connection = siltdb.connect(LOCATION)
        this_thread.connection.row_factory = siltdb.Row
    connection: siltdb.Connection = this_thread.connection
    return connection


@app.post("/orders")
def place_order() -> ResponseReturnValue:
    with database() as db:
        product = db.execute(
            "UPDATE product SET stock = stock - :quantity WHERE id = :product RETURNING price",
            request.form,
        ).fetchone() or abort(404, "There is no such product.")
        order = db.execute(
            "INSERT INTO orders (product, quantity, price) VALUES (?, ?, ?)",
            (request.form["product"], request.form["quantity"], product["price"]),
        )
    return redirect(url_for("show_order", number=order.lastrowid), 303)


@app.get("/orders/<int:number>")
def show_order(number: int) -> ResponseReturnValue:
    sql = """SELECT o.id, p.name, o.quantity, o.quantity * o.price AS total
             FROM orders o JOIN product p ON p.id = o.product WHERE o.id = ?"""
    return dict(database().execute(sql, (number,)).fetchone() or abort(404))


@app.get("/")
def show_report() -> ResponseReturnValue:
    sql = """SELECT id, name, stock, orders, sold, revenue
             FROM product JOIN sales USING (id) ORDER BY revenue DESC"""
    rows = [dict(row) for row in database().execute(sql)]
    return rows if "json" in request.args else render_template("report.html", rows=rows)


@app.errorhandler(siltdb.DataError)
@app.errorhandler(siltdb.IntegrityError)
def refuse(error: siltdb.Error) -> ResponseReturnValue:
    """The schema's types and checks do the validation, such as of the stock left."""
    return {"error": str(error)}, 400
