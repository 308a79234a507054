"""Going on after a provider has refused a request, by leaving content out of the next."""

from msgspec.structs import replace

from retinue.core.commands import RecordFault, RecordReply, RecordSummary
from retinue.core.context.transcript import Transcript
from retinue.core.context.withholding import trials, unanswered
from retinue.core.facts import ContentWithheld
from retinue.core.rules.replies import UNFINISHED
from retinue.core.step import CONTENT_FAULTS, OVERFLOW, REFUSAL, Fault

StepResult = RecordReply | RecordSummary | RecordFault


class Trial:
    """One step's request. `transcript` is the thread, less what this attempt leaves out."""

    def __init__(self, thread: Transcript) -> None:
        self._thread = thread
        candidates = trials(thread)[: thread.trials] if thread.trials else []
        self.left_out = candidates[-1] if candidates else None
        self.transcript = thread.without(self.left_out) if self.left_out else thread

    def judge(self, outcome: StepResult) -> StepResult:
        """The outcome, made retryable if leaving more out may help, and with what to withhold."""
        thread = self._thread
        if (fault := _refusal_in(outcome)) is None:
            answered = self.left_out and not isinstance(outcome, RecordFault)
            return replace(outcome, withheld=self.left_out) if answered else outcome
        # A first refusal on policy stands. Only a second suggests that older content is the cause.
        if (fault.code != REFUSAL or thread.refused) and thread.trials < len(trials(thread)):
            thread.trials += 1
            again = replace(fault, retryable=True)
            return RecordFault(outcome.run_id, outcome.step, again, attempt=outcome.attempt)
        if isinstance(outcome, RecordFault):
            outcome = replace(outcome, fault=replace(fault, retryable=False))
        cause = ContentWithheld(unanswered(thread)) if fault.code == REFUSAL else None
        return replace(outcome, withheld=cause)


def _refusal_in(outcome: StepResult) -> Fault | None:
    match outcome:
        case RecordReply(reply=reply) if reply.stop == "refusal":
            return Fault(REFUSAL, UNFINISHED["refusal"].message, reply.usage)
        case RecordFault(fault=fault) if fault.code in CONTENT_FAULTS:
            summary_is_due = fault.code == OVERFLOW and fault.retryable
            return None if summary_is_due else fault
    return None
