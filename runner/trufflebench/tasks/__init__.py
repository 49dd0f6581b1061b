"""Making manifests: from written tasks, from an older manifest, or from a repository's history."""
