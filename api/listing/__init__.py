"""Turns a crate's rustdoc JSON into a listing that can be compared with another's."""
