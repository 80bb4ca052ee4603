"""Questions answered from ledgers: further metrics, scaling laws, budgets, memory, differences."""
