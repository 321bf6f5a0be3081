"""How a step asks its model: profiles, templates, requests, and reading the replies."""
