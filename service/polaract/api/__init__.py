"""The HTTP and WebSocket routes, and who may use them."""
