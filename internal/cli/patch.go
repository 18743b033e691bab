package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/pkg/client"
)

// maxCopiedBytes keeps a JSON patch's copies, which can double at each step, within a request's size.
const maxCopiedBytes = 512 << 10

type patchRun struct {
	subject
	batch
	text, file, style string
	patch             json.RawMessage
	operations        jsonpatch.Patch
}

func patchCommand() *cobra.Command {
	var p patchRun
	cmd := &cobra.Command{
		Use:   "patch (KIND NAME | KIND/NAME) -p PATCH",
		Short: "Change some fields of a resource",
		Long: `Change some fields of a resource, with a patch in JSON or YAML. In a merge patch
(RFC 7386), null removes a field and a list is replaced whole. A JSON patch
(RFC 6902) can change one item of a list. User data that the patch leaves alone stays.`,
		Example: `  metalbus patch instance web-1 -p '{"spec": {"deletionProtection": true}}'
  metalbus patch securitygroup/web --type json -p '[{"op": "add", "path": "/spec/ingress/-", "value": {"protocol": "tcp", "portFrom": 443, "portTo": 443}}]'`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: kindThenNames(1),
	}
	cmd.Flags().StringVarP(&p.text, "patch", "p", "", "the `PATCH`")
	cmd.Flags().StringVar(&p.file, "patch-file", "", "read the patch from this `FILE`, or - for stdin")
	cmd.Flags().StringVar(&p.style, "type", "merge", "the patch's `TYPE`: merge or json")
	cmd.MarkFlagsOneRequired("patch", "patch-file")
	cmd.MarkFlagsMutuallyExclusive("patch", "patch-file")
	p.addFlags(cmd, "the resource is ready")
	return clientCommand(cmd, func(args []string) error {
		if err := p.parseNamed(args); err != nil {
			return err
		}
		return p.read(cmd.InOrStdin())
	}, p.run)
}

func (p *patchRun) read(stdin io.Reader) error {
	var source io.Reader = strings.NewReader(p.text)
	if p.file == manifest.Stdin {
		source = stdin
	} else if p.file != "" {
		file, err := os.Open(p.file)
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	}
	patch, err := manifest.ReadPatch(p.kind, source)
	if err != nil {
		return fmt.Errorf("the patch: %w", err)
	}
	switch p.patch = patch; p.style {
	case "merge":
		if patch[0] != '{' {
			return errors.New("a merge patch is a mapping: for a list of operations, add --type json")
		}
	case "json":
		if p.operations, err = jsonpatch.DecodePatch(patch); err != nil || patch[0] != '[' { // the library's error quotes the patch, which may hold secrets
			return errors.New(`a JSON patch is a list of operations, such as [{"op": "replace", "path": "/spec/runStrategy", "value": "Halted"}]`)
		}
	default:
		return errors.New("--type: want merge or json")
	}
	return nil
}

func (p *patchRun) run(ctx context.Context, s *session) error {
	t, err := s.find(ctx, p.kind, p.name)
	if err != nil {
		return err
	}
	_, err = p.batch.run(ctx, s.out, 1, func(ctx context.Context, _ int) (accepted, error) {
		if p.style == "json" {
			return update(ctx, t, p.operate)
		}
		outcome, err := t.client.Patch(ctx, t.kind, t.name, p.patch)
		return accepted{target: t, outcome: outcome}, err
	})
	return err
}

// operate applies the JSON patch here, since the server takes only merge patches.
func (p *patchRun) operate(item client.Resource) (jsonObject, error) {
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = maxCopiedBytes
	patched, err := p.operations.ApplyWithOptions(item.JSON, options)
	changed := decodeObject(patched)
	if err == nil && changed == nil {
		err = errors.New("its result is no resource")
	}
	if err != nil {
		return nil, refusal(p.kind, p.name, events.CodeInvalid, "the patch does not apply: %s", err)
	}
	return changed, nil
}
