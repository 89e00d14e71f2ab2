"""What any running command needs: its processes, the lock on its folder, whole files and a tidy terminal."""
