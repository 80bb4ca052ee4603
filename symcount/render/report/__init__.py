"""The report: one page that needs no network, whose numbers follow its sliders exactly."""
