package ui

import "testing"

func TestTableFitsItsRoom(t *testing.T) {
	first := NewRow(Red, "日本", "FAILED", "web-1", "x")
	first.Note("the last run failed with exit 3")
	first.Command("rlock history a-name-that-is-long")
	rows := []Row{NewRow(Plain, "NAME", "STATUS", "HOST", "RECENT"), first, NewRow(Green, "a-name-that-is-long", "ok", "web-2", ".")}
	const want = `NAME  STATUS  RECENT
日本  FAILED  x
  the last run failed
  with exit 3
  $ rlock history a-name-that-is-long
a-name-that-is-long
      ok      .
`
	if got := layOut(rows, []int{2}, 24, false); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
