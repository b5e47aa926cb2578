"""From users' files to an export: readers, filters, teachers, leak checks and audits."""
