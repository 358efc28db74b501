"""What every MIP backend needs around its solver's branch and bound."""
