"""A Microduck's servo bus on a pseudo-terminal. It shares no protocol code with the agent."""
