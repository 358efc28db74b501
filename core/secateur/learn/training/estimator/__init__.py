"""`DecisionRegressor`: the models that it trains, and how it chooses among them."""
