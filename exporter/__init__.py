"""Everything that shows the state to other programs and people: metrics, HTTP, webhooks, reports and exports."""
