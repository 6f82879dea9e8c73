"""The whole product on embedded servers."""
