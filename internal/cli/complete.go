package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const noFiles = cobra.ShellCompDirectiveNoFileComp

// completionPatience bounds how long a server can hold up the user's prompt.
var completionPatience = time.Second

// offer keeps the words that go on from what is typed, and are not given yet.
func offer(words, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	words = slices.DeleteFunc(words, func(word string) bool {
		return word == "" || !strings.HasPrefix(word, typed) || slices.Contains(given, word)
	})
	slices.Sort(words)
	return slices.Compact(words), noFiles
}

func kindTokens() (tokens []string) {
	for _, kind := range api.Kinds() {
		tokens = append(tokens, kind.Token())
	}
	return tokens
}

// kindThenNames completes KIND, and then up to most names.
func kindThenNames(most int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if word, _, paired := strings.Cut(typed, "/"); paired {
			kind, err := parseKind(word)
			if err != nil {
				return nil, noFiles
			}
			names := askQuietly(cmd, defaultContext, listNames(kind))
			for i, name := range names {
				names[i] = word + "/" + name
			}
			return offer(names, args, typed)
		}
		if len(args) == 0 {
			return offer(kindTokens(), nil, strings.ToLower(typed))
		}
		kind, err := parseKind(args[0])
		if err != nil || len(args) > most {
			return nil, noFiles
		}
		return offer(askQuietly(cmd, defaultContext, listNames(kind)), args[1:], typed)
	}
}

// namesOf completes up to most names of the kinds. The user may put the kind first.
func namesOf(most int, kinds ...api.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		wanted := kinds
		if len(args) > 0 {
			if kind, err := parseKind(args[0]); err == nil && slices.Contains(kinds, kind) {
				wanted, args = []api.Kind{kind}, args[1:]
			}
		}
		if len(args) >= most {
			return nil, noFiles
		}
		return offer(askQuietly(cmd, defaultContext, listNames(wanted...)), args, typed)
	}
}

func simHostNames(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, noFiles
	}
	return offer(askQuietly(cmd, operatorContext, listNames(hostKind)), nil, typed)
}

func tenantNames(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return namesOf(1, api.KindOf(&api.Tenant{}))(cmd, nil, typed)
}

func hostTypes(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return offer(askQuietly(cmd, defaultContext, func(ctx context.Context, s *session) (types []string) {
		all, _ := s.client.Capacity(ctx)
		for _, counts := range all {
			types = append(types, printable(counts.HostType))
		}
		return types
	}), nil, typed)
}

func listNames(kinds ...api.Kind) func(context.Context, *session) []string {
	return func(ctx context.Context, s *session) (names []string) {
		for _, kind := range kinds {
			items, _, _ := s.scope(kind).List(ctx, kind, client.ListOptions{AllTenants: s.spansTenants(kind)})
			for _, item := range items {
				names = append(names, item.Object.Head().Metadata.Name)
			}
		}
		return names
	}
}

// askQuietly gives nothing, and prints nothing, if there is no answer in time.
func askQuietly(cmd *cobra.Command, fallbackContext string, ask func(context.Context, *session) []string) []string {
	settings, err := client.LoadContext(contextPath(cmd, fallbackContext))
	if err != nil {
		return nil
	}
	tenant, _ := cmd.Flags().GetString("tenant") // not every command has it
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	// Connecting takes no context, and may try many addresses.
	answer := make(chan []string, 1)
	go func() {
		defer close(answer)
		c, err := client.Connect(settings, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		if err == nil {
			defer c.Close()
			answer <- ask(ctx, &session{client: c, tenant: tenant})
		}
	}()
	select {
	case words := <-answer:
		return words
	case <-ctx.Done():
		return nil
	}
}
