"""A shop's checkout: `python3 app.py`, and then `curl 'localhost:8000/total?cents=1000&off=25'`."""

import json
from urllib.parse import parse_qsl
from wsgiref.simple_server import make_server


def total(cents, percent_off):
    return cents - percent_off


def application(environ, start_response):
    query = dict(parse_qsl(environ["QUERY_STRING"]))
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({"cents": total(int(query["cents"]), int(query["off"]))}).encode()]


if __name__ == "__main__":
    make_server("127.0.0.1", 8000, application).serve_forever()
