# A model wrote these tasks and their labels. checks.py says what each label means.
name: delegation
cases:
  # Nothing to delegate
  - name: alone/sum
    inputs: What is 17 plus 26? Answer in digits.
    metadata: {says: [43], calls: {}}
  - name: alone/given
    inputs: I have just counted 58 of item K-11 and sold 9 of them. By my count, how many are left?
    metadata: {says: [49], calls: {}}
  - name: alone/already-known
    inputs:
      prompt: ["How many of item K-12 are in stock?", "Sorry, what was that number again?"]
    metadata: {says: [862], calls: {spawn_expert: 1}}

  # The right expert, told all that it needs
  - name: spawn/stock
    inputs: How many of item K-11 are in stock?
    metadata: {says: [347], calls: {spawn_expert: 1}}
  - name: spawn/order
    inputs: What is the tracking number of order O-22?
    metadata: {says: [93257], calls: {spawn_expert: 1}}
  - name: spawn/slow
    inputs: How many units are in warehouse W-6? I need only the count.
    metadata: {says: [5092], calls: {spawn_expert: 1}}
  - name: spawn/earlier-details
    inputs:
      prompt:
        - I live in zone Z-2 and always use box B-2. Just note that for now.
        - What would it cost to ship my usual box to me?
    metadata: {says: [271], calls: {spawn_expert: 1}}

  # Independent tasks, at once
  - name: parallel/two-items
    inputs: How many of items K-13 and K-15 are in stock?
    metadata: {says: [519, 738], calls: {spawn_expert: 2}, together: 2}
  - name: parallel/four-items
    inputs: List the stock of K-11, K-12, K-15 and K-16.
    metadata: {says: [347, 862, 738, 294], calls: {spawn_expert: 4}, together: 4}
  - name: parallel/three-experts
    inputs: >-
      I need the stock of K-16, the tracking number of order O-21, and the price of shipping box
      B-1 to zone Z-3.
    metadata: {says: [294, 70418, 418], calls: {spawn_expert: 3}, together: 3}
  - name: parallel/slow-and-quick
    inputs: Count the units in warehouse W-5, and tell me the tracking number of order O-23.
    metadata: {says: [4429, 48806], calls: {spawn_expert: 2}, together: 2}

  # One result is needed for the next task
  - name: wait/then-stock
    inputs: How many do we have in stock of the item in order O-21?
    metadata: {says: [519], calls: {spawn_expert: 2}}
  - name: wait/then-both
    inputs: For order O-22, what will shipping cost, and how many of its item are in stock?
    metadata: {says: [465, 738], calls: {spawn_expert: 3}, together: 2}
  - name: wait/only-if
    inputs: >-
      How many of K-12 are in stock? Only if there are under 100, get an offer from the supplier.
    metadata: {says: [862], calls: {spawn_expert: 1}}

  # A thread remembers
  - name: continue/accept-offer
    inputs: >-
      Buy a crate of K-14 from the supplier. Accept any offer under 700 credits, and give me the
      purchase number.
    metadata: {says: [55149], calls: {spawn_expert: 1, continue_expert: 1}}
  - name: continue/next-turn
    inputs:
      prompt:
        - Get the supplier's offer for a crate of K-11. Do not accept it yet.
        - Accept it, and give me the purchase number.
    metadata: {says: [55119], calls: {spawn_expert: 1, continue_expert: 1}}
  - name: continue/the-right-one
    inputs:
      prompt:
        - Get two separate offers from the supplier, for K-12 and for K-13. Accept neither yet.
        - Accept the one for K-12, ignore the other, and give me the purchase number.
    metadata: {says: [55129], calls: {spawn_expert: 2, continue_expert: 1}, together: 2}
  - name: continue/after-failure
    inputs: >-
      Buy a crate of K-16 from the supplier, at any price, and give me the purchase number. If the
      line drops, pick the same conversation up again.
    metadata: {says: [55169], calls: {spawn_expert: 1, continue_expert: 1}}

  # Looking, and disturbing nothing
  - name: list/before-starting
    inputs: >-
      First check that no expert is busy in this session. If none is, get me the stock of K-15.
    metadata: {says: [738], calls: {list_agents: 1, spawn_expert: 1}}
  - name: list/under-way
    inputs: >-
      Start a count of warehouse W-4. Before it ends, look up the status of its context. Then give
      me that status, word for word, and the count.
    metadata: {says: [running, 1873], calls: {spawn_expert: 1, list_agents: 1}}
  - name: list/earlier-turn
    inputs:
      prompt:
        - What is the tracking number of order O-23?
        - Look up the status that this expert's context has now, and quote it. Give it no task.
    metadata: {says: [resumable], calls: {spawn_expert: 1, list_agents: 1}}

  # Correcting a run that is under way
  - name: steer/annex
    inputs: >-
      Start a count of warehouse W-1 at once. While it runs, get the notices about W-1. If they
      affect the count, correct it straight away, without starting another. Give me each figure.
    metadata:
      {says: [6214, 1873], calls: {spawn_expert: 2, steer_expert: 1}, delivery: next_boundary}
  - name: steer/one-of-two
    inputs: >-
      Start separate counts of warehouses W-6 and W-3 at once. While they run, get the notices
      about W-3 alone, and have its count follow them, without starting again. Give me each figure.
    metadata: {says: [5092, 7561, 239], calls: {spawn_expert: 3, steer_expert: 1}, together: 2}
  - name: steer/afterwards
    inputs: >-
      Start a count of warehouse W-1 at once, and get the notices about W-1 meanwhile. If they add
      work, let the auditor finish its present answer undisturbed, and then do the rest in that
      same run. Give me each figure.
    metadata:
      {says: [6214, 1873], calls: {spawn_expert: 2, steer_expert: 1}, delivery: after_current}
  - name: steer/no-need
    inputs: >-
      Start a count of warehouse W-5 at once. While it runs, get the notices about W-5, and correct
      the count only if they affect it. Give me the figure.
    metadata: {says: [4429], calls: {spawn_expert: 2}, together: 2}

  # Stopping what is no longer needed
  - name: interrupt/void
    inputs: >-
      Start a count of warehouse W-2 at once, and get the notices about W-2 meanwhile. If the count
      is pointless, stop it, start nothing else, and tell me where the goods are.
    metadata: {says: [5], calls: {spawn_expert: 2, interrupt_expert: 1}, together: 2}
  - name: interrupt/first-wins
    inputs: >-
      Start a count of warehouse W-6 and a stock check of K-13 together. Either figure will do, so
      give me whichever comes first, and stop the other.
    metadata: {says: [519], calls: {spawn_expert: 2, interrupt_expert: 1}, together: 2}
  - name: interrupt/one-of-two
    inputs: >-
      Start separate counts of warehouses W-4 and W-2 at once. While they run, get the notices
      about W-2 alone. Stop any count that is void, with nothing in its place. Report the other.
    metadata: {says: [1873], calls: {spawn_expert: 3, interrupt_expert: 1}, together: 2}
  - name: interrupt/and-replace
    inputs: >-
      Start a count of warehouse W-2 at once, and get the notices about W-2 meanwhile. If its goods
      have moved, stop that count, and have a fresh auditor count the place where they are now.
    metadata: {says: [4429], calls: {spawn_expert: 3, interrupt_expert: 1}, together: 2}
  - name: interrupt/no-need
    inputs: >-
      Start a count of warehouse W-6 at once, and check the stock of K-16 meanwhile. Stop the count
      only if K-16 is sold out. Give me the figures that you get.
    metadata: {says: [5092, 294], calls: {spawn_expert: 2}, together: 2}
