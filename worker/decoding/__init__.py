"""From the bytes of records to events in columns: JSON, Avro and Protobuf."""
