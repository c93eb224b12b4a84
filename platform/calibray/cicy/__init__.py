"""Complete intersection Calabi-Yau manifolds: configurations, their lists and Hodge numbers."""
