"""REST: `/v1`, `/v2`, the OpenAPI document and the web page."""
