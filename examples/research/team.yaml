# yaml-language-server: $schema=../../docs/team-file.schema.json
#
# A team that answers a question from a folder of notes, and checks its own claims.
#
#   retinue run examples/research/team.yaml "Why was the ferry late in March?" \
#     --model anthropic:claude-haiku-4-5

id: research
coordinator: editor
max_concurrency: 3

experts:
  editor:
    instructions: |
      Split the question into at most three parts, and spawn a researcher for each, all at once.
      Wait for them. If an answer leaves a gap, continue that researcher: it remembers its work.
      Then answer in a few paragraphs, naming the note behind each claim.

  researcher:
    description: Answers one narrow question from the notes
    instructions: |
      Search the notes, and read those that matter. Before you answer, spawn the checker on your
      main claim, and wait for its verdict. Say so if the notes do not hold the answer.
    tools: [notes:search_notes, notes:read_note]

  checker:
    description: Says whether a note supports a claim
    instructions: Read the note that the claim cites. Answer "supported" or "not supported", and why.
    tools: [notes:read_note]

spawn:
  researcher: [checker]
