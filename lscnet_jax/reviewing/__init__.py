"""The review page: what to ask a listener about, its sounds and pictures, and the page itself."""
