package job

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestExitStatus(t *testing.T) {
	t.Parallel()
	begin(t, options{}, `exit 0`).expect(Result{})
	begin(t, options{}, `exit 130`).expect(Result{Code: 130})
	begin(t, options{}, `kill -KILL $$`).expect(endedBy(syscall.SIGKILL))
	begin(t, options{}, `kill -TERM 0`).expect(endedBy(syscall.SIGTERM))
}

func TestExactBytes(t *testing.T) {
	t.Parallel()
	big := strings.Repeat("x", 100_000)
	r := prepare(t, options{}, "sh", "-c", `printf '[%s]' "$@" "$ODD"; cat`, "sh", "", "a b\n", "\xff\xfe", big, big, big)
	r.cmd.Env = append(r.cmd.Env, "ODD=\xc3=(")
	r.cmd.Stdin = strings.NewReader("in\x00put")
	want := "[][a b\n][\xff\xfe]" + strings.Repeat("["+big+"]", 3) + "[\xc3=(]in\x00put"
	if out, _ := r.output(); out != want {
		t.Errorf("got %.60q, want %.60q", out, want)
	}
}

// Each probe must print the same with and without a wrapper.
func TestSameAsWithoutWrapper(t *testing.T) {
	t.Parallel()
	const (
		descriptors = `for (0..40) { print "$_ " if defined POSIX::dup2($_, 99) }`
		ignored     = `for (qw(HUP INT QUIT TERM USR1 USR2 PIPE CHLD CONT TSTP TTIN TTOU)) { print "$_=$SIG{$_} " }`
	)
	for _, c := range []struct{ setup, probe string }{
		{``, descriptors},
		{`exec 3</dev/null 4</dev/null 6>&1 9</dev/null`, descriptors},
		{`exec 4</dev/null 5</dev/null`, descriptors},
		{``, ignored},
		{`trap '' HUP`, ignored},
		{`trap '' INT QUIT`, ignored},
		{`trap '' TSTP TTIN TTOU`, ignored},
		{`ulimit -Sn 200; umask 027`, `exec "sh", "-c", "ulimit -Sn; umask"`},
	} {
		args := []string{"perl", "-MPOSIX", "-e", c.probe}
		bare := prepare(t, options{})
		bare.cmd.Args = args
		want, _ := bare.under(c.setup).output()
		if got, code := prepare(t, options{}, args...).under(c.setup).output(); got != want || code != 0 {
			t.Errorf("after %q: got %q, exit code %d, want %q", c.setup, got, code, want)
		}
	}
}

func TestPipesCloseWithTheJob(t *testing.T) {
	t.Parallel()
	r := prepare(t, options{}, "sh", "-c", `echo out; echo extra >&3; exec "$SELF" work a >&- 3>&-`)
	read, write, err := os.Pipe()
	must(err)
	defer read.Close()
	r.cmd.Stdout, r.cmd.ExtraFiles = write, []*os.File{write}
	r.start("a")
	write.Close()
	must(read.SetDeadline(time.Now().Add(giveUp)))
	if out, err := io.ReadAll(read); string(out) != "out\nextra\n" || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
	r.touch("a.stop")
	r.expect(Result{})
}

func TestNoticeToAClosedPipe(t *testing.T) {
	t.Parallel()
	r := prepare(t, options{}, "sh", "-c", `"$SELF" work a &`)
	read, write, err := os.Pipe()
	must(err)
	defer write.Close()
	read.Close()
	r.cmd.Stderr = write
	r.start("a").awaitLines("notices", 1)
	r.touch("a.stop")
	r.expect(Result{})
}

func TestLookup(t *testing.T) {
	t.Parallel()
	const files = `mkdir bin denied
		echo 'echo bare "$@"' | tee bin/tool denied/tool here >./-dash
		echo '#!/no/such/interpreter' >orphan
		/bin/chmod +x bin/tool here orphan ./-dash; `
	for _, c := range []struct {
		path, program, want string
		code                int
	}{
		{"PATH=bin", "tool", "bare secret", 0},
		{"PATH=denied:here:bin", "tool", "bare secret", 0},
		{"PATH=bin:", "here", "bare secret", 0},
		{"PATH=", "-dash", "bare secret", 0},
		{"PATH=denied", "bin/tool", "bare secret", 0},
		{"unset PATH", "echo", "secret", 0},
		{"unset PATH", "here", `"here": command not found`, 127},
		{"PATH=bin", "", `"": command not found`, 127},
		{"PATH=bin", "./orphan", `"./orphan": command not found: bad interpreter "/no/such/interpreter" in its #! line`, 127},
		{"PATH=denied", "tool", `"tool": cannot execute: permission denied`, 126},
		{"PATH=bin", "./bin", `"./bin": cannot execute: permission denied`, 126},
	} {
		out, code := prepare(t, options{}, c.program, "secret").under(files + c.path).output()
		if out != c.want+"\n" || code != c.code {
			t.Errorf("%s, %q: got %q, exit code %d, want %q, %d", c.path, c.program, out, code, c.want, c.code)
		}
	}
}
