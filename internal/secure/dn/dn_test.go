package dn_test

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/secure/dn"
)

// subject is a name in DER, with what new X500Principal(der).getName() gave on Java 25. No two are the same subject.
type subject struct {
	Name string `json:"name"`
	Java string `json:"java"`
	DER  string `json:"der"`
}

func subjects(t *testing.T) (all []subject) {
	data, err := os.ReadFile("testdata/subjects.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &all))
	require.NotEmpty(t, all)
	return all
}

func unhex(t *testing.T, digits string) []byte {
	der, err := hex.DecodeString(digits)
	require.NoError(t, err)
	return der
}

// goSpelling is how the first release wrote a subject.
func goSpelling(t *testing.T, der []byte) string {
	var name pkix.RDNSequence
	_, err := asn1.Unmarshal(der, &name)
	require.NoError(t, err)
	return name.String()
}

func TestASubjectIsSpeltAsJavaSpellsIt(t *testing.T) {
	for _, s := range subjects(t) {
		assert.Equal(t, s.Java, dn.Format(unhex(t, s.DER)), s.Name)
	}
}

func TestGosSpellingAndJavasNameTheSameSubjectAndNoOther(t *testing.T) {
	seen := map[string]string{}
	for _, s := range subjects(t) {
		canonical := dn.Canonical(s.Java)
		assert.Equal(t, canonical, dn.Canonical(goSpelling(t, unhex(t, s.DER))), s.Name)
		assert.Empty(t, seen[canonical], s.Name)
		seen[canonical] = s.Name
	}
}

func TestOtherToolsSpellingsAreUnderstood(t *testing.T) {
	for java, other := range map[string]string{
		`CN=alice,O=Example\, Inc.`:             `cn = alice, O="Example, Inc."`,
		`1.2.840.113549.1.9.1=#1603614062,CN=a`: `emailAddress=a@b,CN=a`,
		`CN=Zoë`:                                `CN=Zo\C3\AB`,
		`CN=a+UID=b`:                            `UID=b + OID.2.5.4.3=a`,
		`CN=a\;b`:                               `CN=a\3Bb`,
	} {
		assert.Equal(t, dn.Canonical(java), dn.Canonical(other), other)
	}
}

func TestOtherToolsWordsForTypesAreUnderstood(t *testing.T) {
	for java, other := range map[string]string{
		`2.5.4.42=#0c0161,2.5.4.4=#0c0162`:       `GN=a,SN=b`,
		`2.5.4.97=#0c0161,2.5.4.15=#0c0162`:      `organizationIdentifier=a,businessCategory=b`,
		`1.2.840.113549.1.9.1=#1603614062,ST=CA`: `E=a@b, S=CA`,
		`CN=a,OU=b,O=c,DC=d`:                     `commonName=a,organizationalUnitName=b,organizationName=c,domainComponent=d`,
	} {
		assert.Equal(t, dn.Canonical(java), dn.Canonical(other), other)
	}
}

func TestDifferentSubjectsStayDifferent(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{
		`CN=a`, `CN=A`, `CN=a\ `, `CN=\ a`, `CN=a\00`, `CN=a b`, `CN=a  b`, `OU=a`, `CN=a,CN=a`, `CN=a+CN=a`,
		`CN=a,O=b`, `O=b,CN=a`, `CN=a+O=b`, `CN=a\,O=b`, `CN=a\+O=b`, `CN=a\\,O=b`, "CN=\u00e9", "CN=e\u0301",
		`CN=#040161`, `CN=\#040161`, `CN=#8c0161`, `CN=#1e06006200000000`, `CN=#1e0400620000`, `CN=b`,
	} {
		assert.Empty(t, seen[dn.Canonical(text)], text)
		seen[dn.Canonical(text)] = text
	}
}

func TestWhatIsNoNameIsKeptAsItIs(t *testing.T) {
	for _, text := range []string{"", "*", "alice", "ANONYMOUS", "X=a", "CN=a,", "CN=a+", "CN=a;O=b", `CN=a\`, `CN="a`, `CN="a"b`, "CN=#", "CN=#0c01", "CN=#0c016100", "2.5.04.3=a"} {
		assert.Equal(t, text, dn.Canonical(text))
	}
}

func FuzzSpellingsAgreeOnlyOnTheSameSubject(f *testing.F) {
	f.Add("alice", "Alice")
	f.Add(" a,O=b\\ ", "#\x00\r")
	f.Add(`CN="a"+2.5.4.3=#0c0161`, `CN=\4`)
	f.Fuzz(func(t *testing.T, a, b string) {
		require.Equal(t, dn.Canonical(a), dn.Canonical(dn.Canonical(a)))
		if !utf8.ValidString(a) || !utf8.ValidString(b) {
			return
		}
		canonical := func(value string) string {
			der, err := asn1.Marshal(pkix.RDNSequence{{{Type: []int{2, 5, 4, 3}, Value: value}}, {{Type: []int{0, 9, 2342, 19200300, 100, 1, 1}, Value: value}}})
			require.NoError(t, err)
			require.Equal(t, dn.Canonical(dn.Format(der)), dn.Canonical(goSpelling(t, der)))
			return dn.Canonical(dn.Format(der))
		}
		require.Equal(t, a == b, canonical(a) == canonical(b))
	})
}
