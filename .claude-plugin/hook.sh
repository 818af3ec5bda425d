# The plugin's relay runs on any Python from 3.9 on, and finds burn itself.
relay="$CLAUDE_PLUGIN_ROOT/hooks/claude.py"

# Usually `burn` is there, and its first line names a Python that is known to work.
if burn=$(command -v burn || command -v ~/.local/bin/burn); then
    read -r python options 2>/dev/null <"$burn"
    python=${python#??}
    case $python in
    /*/python*) [ -x "$python" ] && [ -f "$relay" ] && exec "$python" -S -E "$relay" ;;
    esac
    exec "$burn" hook claude
fi

# Until Apple's developer tools are installed, starting the python3 beside xcode-select opens a dialog.
is_apples_stub() {
    [ "$1" -ef "${xcode_select%/*}/python3" ] && ! [ -d "$("$xcode_select" -p 2>/dev/null </dev/null)" ]
}

# pip may have installed burn with no command on PATH. The Windows Store's stub fails this test, as does an old Python.
xcode_select=$(command -v xcode-select) || xcode_select=/usr/bin/xcode-select
works='import importlib.util, sys
if sys.version_info >= (3, 9): sys.stdout.write("has burn" if importlib.util.find_spec("burnguard") else "lacks burn")'
problem="burn found no Python that works"
folders="$PATH:"
while [ -n "$folders" ]; do
    folder=${folders%%:*} folders=${folders#*:}
    case $folder in /*) ;; *) continue ;; esac
    for name in python3 python py python3.14 python3.13 python3.12; do
        python="$folder/$name"
        [ -x "$python" ] || continue
        [ -x "$xcode_select" ] && is_apples_stub "$python" && continue
        case $(cd / && "$python" -E -c "$works" 2>/dev/null </dev/null) in
        "has burn") exec "$python" -S -E "$relay" ;;
        "lacks burn") problem="burn is not installed" ;;
        esac
    done
done

# This is said at the first call, and again at the start of each session.
said="${CLAUDE_PLUGIN_DATA:-$CLAUDE_PLUGIN_ROOT}/said-missing"
if [ "$starts_session" = yes ] || { [ ! -e "$said" ] && true 2>/dev/null >"$said"; }; then
    true 2>/dev/null >"$said"
    echo "{\"systemMessage\": \"$problem, so nothing is checked. Its README says how to install it.\"}"
fi
exit 0
