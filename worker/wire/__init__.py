"""Avro and Protobuf events, in the wire format of Confluent's Schema Registry."""
