"""Dead jobs, and jobs that another broker holds."""
