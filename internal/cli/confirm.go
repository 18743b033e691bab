package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// confirm asks the person at the terminal, and takes anything but a yes for a no.
func confirm(ctx context.Context, s streams, stdinUsed bool) error {
	if file, isFile := s.in.(*os.File); stdinUsed || isFile && !term.IsTerminal(int(file.Fd())) {
		return usageError("nothing was changed, since stdin is no terminal to ask on: add --yes to delete these")
	}
	fmt.Fprint(s.err, "Go on? [y/N] ")
	// An interrupt does not end a read of stdin, so it must not wait for one.
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return &exitError{code: exitInterrupted}
	case word := <-answer:
		if word != "y" && word != "yes" {
			return errors.New("nothing was changed")
		}
	}
	return nil
}
