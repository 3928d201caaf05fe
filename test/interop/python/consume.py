"""consume.py TOPIC SETTING=VALUE... reads in a group until standard input ends.

It prints the lines that java/Consume.java does. A topic that begins with ^ is a pattern.
"""

import sys
import threading

from confluent_kafka import Consumer


def report(event):
    def callback(_consumer, partitions):
        for p in partitions:
            print(event, p.partition, sep="\t")

    return callback


def print_record(r):
    value = "NULL" if r.value() is None else r.value().decode()
    headers = ",".join(f"{name}={text.decode()}" for name, text in r.headers() or [])
    print("record", r.topic(), r.partition(), r.offset(), r.timestamp()[1], r.key().decode(), value, headers, sep="\t")


def main(topic, *settings):
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    consumer = Consumer(dict(setting.split("=", 1) for setting in settings))
    consumer.subscribe([topic], on_assign=report("assigned"), on_revoke=report("revoked"))
    while reader.is_alive():
        if (r := consumer.poll(0.1)) is None:
            continue
        if r.error():
            sys.exit(str(r.error()))
        print_record(r)
    consumer.close()


main(*sys.argv[1:])
