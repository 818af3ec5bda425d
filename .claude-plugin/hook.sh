# The plugin's relay runs on any Python from 3.9 on, and finds burn itself.
relay="$CLAUDE_PLUGIN_ROOT/hooks/claude.py"
command -v python3 >/dev/null && [ -f "$relay" ] && exec python3 -S -E "$relay"
PATH="$PATH:$HOME/.local/bin"
command -v burn >/dev/null && exec burn hook claude
said="${CLAUDE_PLUGIN_DATA:-$CLAUDE_PLUGIN_ROOT}/said-missing"
[ ! -e "$said" ] && true 2>/dev/null >"$said" &&
    echo '{"systemMessage": "burn is not installed, so nothing is checked. Its README says how to install it."}'
exit 0
