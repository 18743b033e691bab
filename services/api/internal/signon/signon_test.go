package signon

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/lru"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestClaimsLeadToTheOwnMemberOrTheHighestGroup(t *testing.T) {
	find := func(term string) (found []*api.Member) {
		for name, spec := range map[string]api.MemberSpec{
			"kim": {Role: api.RoleViewer, Email: "Kim@example.com"}, "ci": {Role: api.RoleAdmin},
			"staff": {Role: api.RoleViewer, Group: "staff"}, "ops": {Role: api.RoleAdmin, Group: "ops"}, "dba": {Role: api.RoleAdmin, Group: "dba"},
		} {
			if m := (&api.Member{Header: api.Header{Metadata: api.Metadata{Tenant: "acme", Name: name}}, Spec: spec}); slices.Contains(termsOf(m), term) {
				found = append(found, m)
			}
		}
		return found
	}
	for text, want := range map[string]string{
		`{"email": "KIM@example.com", "email_verified": true, "groups": ["ops"]}`: "kim",
		`{"email": "kim@example.com", "email_verified": "true"}`:                  "kim",
		`{"email": "kim@example.com", "email_verified": "false"}`:                 "",
		`{"email": "kim@example.com", "email_verified": {}}`:                      "",
		`{"email": "kim@example.com"}`:                                            "",
		`{"email": "\u212Aim@example.com", "email_verified": true}`:               "",
		`{"email": "", "email_verified": true, "groups": [""]}`:                   "",
		`{"groups": ["kim@example.com", "Staff", 7]}`:                             "",
		`{"groups": "staff"}`:                                                     "staff",
		`{"groups": ["staff", "ops"]}`:                                            "ops",
		`{"groups": ["ops", "dba", "staff"]}`:                                     "dba",
	} {
		var claims map[string]any
		require.NoError(t, json.Unmarshal([]byte(text), &claims))
		who, got := person{}, ""
		who.read(claims, "groups")
		if m := membersOf(who, find)["acme"]; m != nil {
			got = m.Metadata.Name
		}
		assert.Equal(t, want, got, text)
	}
}

func TestOnePersonsSignInsSlowOnlyThatPerson(t *testing.T) {
	s, group := &Service{paces: lru.New(pacedPeople)}, &api.Member{}
	for range signInBurst {
		require.True(t, s.withinRate(person{subject: "ann"}, group))
	}
	assert.False(t, s.withinRate(person{subject: "ann"}, group))
	assert.True(t, s.withinRate(person{subject: "bob"}, group))
}

func TestAnyPersonFitsTheNoteOfALogin(t *testing.T) {
	note := noteOf(person{subject: "a\nb" + strings.Repeat("é", 200)})
	assert.LessOrEqual(t, len(note), 100)
	assert.NotContains(t, note, "\n")
}

func TestAKeyInTheAuthoritysFileIsNotHandedOut(t *testing.T) {
	block := func(name string) string { return "-----BEGIN " + name + "-----\nAAAA\n-----END " + name + "-----\n" }
	assert.Equal(t, block("CERTIFICATE"), certificatesIn([]byte(block("PRIVATE KEY")+block("CERTIFICATE"))))
}
