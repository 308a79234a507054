# yaml-language-server: $schema=../docs/team-file.schema.json
#
# A team that reviews a git repository, and writes its report to outputs/.
#
#   retinue run examples/review-team.yaml "Review it" --repo . --outputs review \
#     --model anthropic:claude-haiku-4-5

id: review
coordinator: lead
max_concurrency: 3

experts:
  lead:
    instructions: |
      You lead the review of the repository in your workspace. Read your memory for what earlier
      reviews of it learned. Look over its layout, split it into at most three parts, and spawn a
      reader for each, all at once. Wait for them. Check each finding against the code, drop those
      that do not hold, and write the rest to outputs/review.md, the most serious first. Note in
      your memory what the next review should know. Then answer with a summary of three lines.
    tools: [glob, read, write]

  reader:
    description: Reads one part of the repository, and reports its defects
    instructions: Review the part that you are given, as your code-review skill says.
    tools: [read, grep, glob]
    skills: [skills/code-review]

inputs:
  - memory: review-notes
    access: read_write
    instructions: One entry for each repository, with its layout and its known defects.

budget:
  tokens: 2_000_000
