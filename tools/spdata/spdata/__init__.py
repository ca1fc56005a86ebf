"""Turns text, chats and preferences into the tokens that sprun trains on."""
