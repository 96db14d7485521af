"""Who reacts to what, as a map, an AsyncAPI document or a Mermaid chart. None of it needs Redis."""
