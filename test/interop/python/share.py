"""share.py TOPIC SETTING=VALUE... polls a share group until there are records, or an error."""

import sys

from confluent_kafka import ShareConsumer

topic, *settings = sys.argv[1:]
consumer = ShareConsumer(dict(setting.split("=", 1) for setting in settings))
consumer.subscribe([topic])
while len(consumer.poll(1)) == 0:
    pass
