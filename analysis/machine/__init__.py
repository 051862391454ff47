"""Judge a machine by its standard probes: ceilings, references, findings and costs."""
