"""What a job is: its worker, header, states and outcomes, and the interface of the engines that keep it."""
