package bulk

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
)

func TestSheetsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"name,email\nZoë B,zoe@example.org",
		"sep=;\r\nE-Mail;Full Name\r\n;\r\n zoe@example.org ; Zoe\u0308\u00a0B \r\n\r\n",
		"Our team,,\n\nID\tNAME\tEmail address\n\tZoë B\tzoe@example.org\n",
		"First name, Surname, mail,\r\"Zoë\", \"B\", zoe@example.org,\r",
		"Name,Surname,mail\nZoë,B,zoe@example.org\n",
	} {
		var found Findings
		if people := ReadPeople(text, &found); len(found.Problems) > 0 || len(people) != 1 || people[0].Name != "Zoë B" || people[0].Email != "zoe@example.org" {
			t.Errorf("%q gave %v, %v", text, people, found)
		}
	}
}

func TestRecognize(t *testing.T) {
	t.Parallel()
	users := []*v1.User{
		{Id: "usr_00000admin", DisplayName: "Admin", Roles: []string{"admin"}},
		{Id: "usr_0000000ana", DisplayName: "Ana", Email: "ana@example.org"},
		{Id: "usr_0000000ben", DisplayName: "Ben"},
		{Id: "usr_0000000cy1", DisplayName: "Cy"},
		{Id: "usr_0000000cy2", DisplayName: "Cy"},
	}
	for rows, want := range map[string]string{
		"Anna,ANA@example.org":                 "[usr_0000000ana] []",
		"Anna,new@example.org,usr_0000000ana":  "[usr_0000000ana] []",
		"ana\nBen,ben@example.org":             "[usr_0000000ana usr_0000000ben] []",
		"Ana,other@example.org":                "[] []",
		"Admin,a@example.org":                  `{2 "Admin" is the name of an admin`,
		"Dee\n---":                             `{3 "---" is not a name`,
		"Cy":                                   "{2 this could be",
		"Dee\nDee,dee@example.org":             "{2 another row has the name",
		"Ben,b@example.org\nBen,c@example.org": "{3 usr_0000000ben is on line 2 too",
		"Ben,ana@example.org,usr_0000000ben":   "{2 ana@example.org is the email of another user",
		"Dee,\"d@example.org\nEli":             "{2 a quotation mark",
		"\nDee,d@example.org,,x":               `{3 "x" is under no heading`,
	} {
		var found Findings
		people := ReadPeople("name,email,id\n"+rows, &found)
		Recognize(people, users, &found)
		var ids []string
		for _, person := range people {
			ids = append(ids, person.User.GetId())
		}
		if got := fmt.Sprint(ids, found.Problems); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", rows, got, want)
		}
	}
}
