"""The methods of `burnguard.Guard` for intents and task budgets."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from burnguard import cards
from burnguard.authorize import budgets
from burnguard.authorize.answers import Authorization
from burnguard.authorize.check import check, refuse, wait_for_answer
from burnguard.guards.intents import Intent, InvalidIntent, joined_mcp_name, validate
from burnguard.threads import in_thread
from burnguard.tool_calls import fields, intents
from burnguard.tool_calls.call import Caller

_log = logging.getLogger("burnguard")


class Intents:
    """Each method works on the guard's own session, unless a `task_id` names another."""

    def caller(self, task_id: str | None = None) -> Caller:
        raise NotImplementedError

    def check_intent(
        self,
        action: str,
        *,
        command: str | None = None,
        path: str | os.PathLike[str] | None = None,
        content: str | None = None,
        url: str | None = None,
        method: str | None = None,
        recipient: str | Sequence[str] | None = None,
        amount: fields.Number | None = None,
        asset: str | None = None,
        chain: str | int | None = None,
        server: str | None = None,
        tool: str | None = None,
        arguments: Any = None,
        cwd: str | os.PathLike[str] | None = None,
        task_id: str | None = None,
        wait: float = 0,
    ) -> Authorization:
        """Ask before an action, and run it only if the answer is true.

        Put anything else that describes the action, such as a mail's text or calldata, into `arguments`: an approval
        is bound to that too. A held action waits up to `wait` seconds for a person's answer.
        """
        caller = self.caller(task_id)
        if cwd is not None:
            caller = replace(caller, cwd=os.path.abspath(cwd))
        try:
            intent = Intent(
                fields.text("action", action),
                fields.text("command", command),
                fields.texts("path", os.fspath(path) if isinstance(path, os.PathLike) else path),
                None if content is None else fields.text("content", content),
                fields.text("url", url),
                fields.text("method", method),
                fields.texts("recipient", recipient),
                fields.decimal("amount", amount),
                fields.text("asset", asset),
                fields.chain(chain),
                fields.text("server", server),
                fields.text("tool", tool),
                arguments,
            )
            if joined_name := joined_mcp_name(intent.action):
                intent = replace(intent, action="mcp", joined_name="" if intent.server and intent.tool else joined_name)
            validate(intent)
        except InvalidIntent as error:
            return refuse(caller, error)
        use = intents.use_of(intent, arguments)
        result = wait_for_answer(caller.gateway, check(caller, use), lambda: check(caller, use), wait)
        if result.allowed and result.message:
            _log.warning("%s", result.message)
        return result

    async def acheck_intent(self, action: str, **given: Any) -> Authorization:
        return await in_thread(self.check_intent, action, **given)

    def record_model_usage(
        self,
        input_tokens: int = 0,
        output_tokens: int = 0,
        *,
        total_tokens: int | None = None,
        estimated_spend_usd: fields.Number | None = None,
        model: str | None = None,
        task_id: str | None = None,
    ) -> None:
        """Add one model call to the task. Without dollars, it is priced by the model's name."""
        caller = self.caller(task_id).with_policies()
        figures = budgets.Figures.of(input_tokens, output_tokens, total_tokens, estimated_spend_usd, model)
        decision = caller.submit(budgets.one_call(caller, figures))
        if decision.speak:
            _log.warning("%s", cards.card(decision))

    def get_model_usage_report(self, task_id: str | None = None) -> budgets.ModelUsageReport:
        return budgets.report(self.caller(task_id))

    def clear_model_usage(self, task_id: str | None = None) -> None:
        """Restart the task's count. What it spent still counts toward the day's budget."""
        budgets.clear(self.caller(task_id))

    def check_model_budget(self, task_id: str | None = None) -> Authorization:
        """Whether the task may call a model again. It reserves nothing; `before_call` does."""
        return self.check_intent("model.inference", task_id=task_id)
