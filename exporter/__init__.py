"""Shows the state to the outside: metrics, HTTP, reports and exports."""
