"""Complete intersection Calabi-Yau manifolds: configurations, lists and Hodge numbers."""
