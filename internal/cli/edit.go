package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/manifest"
)

const editHeader = "# Save and close to apply your changes. An unchanged or empty file changes nothing.\n"

type editRun struct {
	subject
	batch
}

func editCommand() *cobra.Command {
	var e editRun
	cmd := &cobra.Command{
		Use:   "edit KIND NAME | KIND/NAME",
		Short: "Change a resource in your editor",
		Long: `Open a resource as YAML in $VISUAL, else $EDITOR, else vi, and apply what you save.
If that is rejected, or somebody else has changed the spec meanwhile, nothing
is changed, and your file is kept. A digest stands for user data: leave it to keep
the data, or add userData beside it to replace them.`,
		Example: "  metalbus edit securitygroup/default",
		Args:    cobra.RangeArgs(1, 2), ValidArgsFunction: kindThenNames(1),
	}
	e.addFlags(cmd, "the resource is ready")
	return clientCommand(cmd, e.parseNamed, e.run)
}

func (e *editRun) run(ctx context.Context, s *session) error {
	_, item, err := s.get(ctx, e.kind, e.name)
	if err != nil {
		return err
	}
	original := s.found(item)
	if original.shared() || s.client.ReadOnly() {
		return refusal(e.kind, e.name, events.CodeForbidden, "these credentials can only read it")
	}
	text := bytes.NewBufferString(editHeader)
	if err := formatYAML.write(text, desiredState(item.JSON)); err != nil {
		return err
	}
	file, err := os.CreateTemp("", "metalbus-"+e.name+"-*.yaml")
	if err != nil {
		return err
	}
	_, err = file.Write(text.Bytes())
	if err = errors.Join(err, file.Close()); err == nil {
		err = runEditor(s.streams, file.Name())
	}
	saved, _ := os.ReadFile(file.Name()) // a file that is gone has nothing to apply or to keep
	if bytes.Equal(saved, text.Bytes()) || len(bytes.TrimSpace(bytes.TrimPrefix(saved, []byte(editHeader)))) == 0 {
		os.Remove(file.Name())
		fmt.Fprintln(s.err, "Nothing was changed.")
		return err
	}
	var done []accepted
	if err == nil {
		done, err = e.send(ctx, s, original, file.Name())
	}
	if len(done) == 0 {
		return fmt.Errorf("%w\nyour version is kept in %s", err, file.Name())
	}
	os.Remove(file.Name())
	return err
}

func (e *editRun) send(ctx context.Context, s *session, original found, path string) ([]accepted, error) {
	documents, err := manifest.Load([]string{path}, nil)
	if err != nil {
		return nil, usageError("%w", err)
	}
	if len(documents) != 1 || documents[0].Kind != e.kind || documents[0].Name != e.name {
		return nil, usageError("the file must hold only %s: use `metalbus apply` for others", original.label)
	}
	patch := patchBetween(desiredState(original.JSON), decodeObject(documents[0].JSON))
	return e.batch.run(ctx, s.out, 1, func(ctx context.Context, _ int) (accepted, error) {
		outcome, err := original.client.Patch(ctx, e.kind, e.name, patch)
		return accepted{target: original.target, outcome: outcome}, err
	})
}

// desiredState leaves out of a resource what Metalbus records, and no request sets.
func desiredState(resource json.RawMessage, moreMetadata ...string) jsonObject {
	o := decodeObject(resource)
	for _, field := range append([]string{"revision", "createdAt", "deletion"}, moreMetadata...) {
		delete(child(o, "metadata"), field)
	}
	delete(o, "status")
	return o
}

// runEditor uses the shell, since the variable may have options, as in "code --wait".
func runEditor(s streams, path string) error {
	name := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	editor := exec.Command("sh", "-c", name+` "$1"`, "sh", path)
	editor.Stdin, editor.Stdout, editor.Stderr = s.in, s.out, s.err
	if err := editor.Run(); err != nil {
		return fmt.Errorf("the editor %s: %w", name, err)
	}
	return nil
}
