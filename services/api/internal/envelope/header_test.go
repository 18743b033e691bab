package envelope_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/services/api/internal/envelope"
)

func withID(id string) envelope.Envelope {
	return envelope.Open(map[string][]string{"ce-specversion": {"1.0"}, "ce-source": {"me"}, "ce-type": {"t"}, "ce-id": {id}}, nil)
}

func TestAHeaderIsUnquotedAndThenPercentDecodedOnce(t *testing.T) {
	for header, id := range map[string]string{
		`1%20of%201`:                         `1 of 1`,
		`"1 of 1"`:                           `1 of 1`,
		`"say \"50%25\" \\"`:                 `say "50%" \`,
		`%22quoted%22`:                       `"quoted"`,
		`%2520`:                              `%20`,
		`a+b`:                                `a+b`,
		`Euro%20%e2%82%AC%20%F0%9F%98%80`:    "Euro € 😀",
		envelope.EncodeHeader(`"50% + 1" ü`): `"50% + 1" ü`,
	} {
		opened := withID(header)
		require.Empty(t, opened.Problems, header)
		require.Equal(t, id, opened.ID)
	}
}

func TestAHeaderThatCannotBeDecodedIsRefusedByName(t *testing.T) {
	for _, header := range []string{"50%", "%zz", "%C0%A0", "a%0D%0Ab"} {
		opened := withID(header)
		require.Len(t, opened.Problems, 1, header)
		require.Equal(t, "id", opened.Problems[0].Field)
		require.Equal(t, header, opened.ID)
	}
}

func TestAStructuredEventIsNotDecoded(t *testing.T) {
	opened := envelope.Open(nil, []byte(`{"specversion": "1.0", "source": "me", "type": "t", "id": "50%25"}`))
	require.Empty(t, opened.Problems)
	require.Equal(t, "50%25", opened.ID)
}
