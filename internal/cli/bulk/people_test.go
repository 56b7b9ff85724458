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
		if people := ReadPeople(File{Content: []byte(text)}, PeopleColumns{}, &found); len(found.Problems) > 0 || len(people) != 1 || people[0].Name != "Zoë B" || people[0].Email != "zoe@example.org" {
			t.Errorf("%q gave %v, %v", text, people, found)
		}
	}
}

func TestPeopleUnderOtherHeadings(t *testing.T) {
	t.Parallel()
	const spanish = "Nombre,Correo,Rol\nAna Ruiz,ana@example.org,reviewer\n"
	type named = map[string]string
	for _, c := range []struct {
		text    string
		choice  PeopleColumns
		want    string // the people, or else part of the only problem
		problem bool
	}{
		{text: "given_name,family_name,email,affiliation\nAna,Ruiz,ana@example.org,\"Lakeland, Eastport\"", want: "Ana Ruiz <ana@example.org> [] [Lakeland, Eastport]"},
		{text: "First Name,Last Name,E-mail Address,E-mail 2 Address,Mailing Address\nAna,Ruiz,ana@example.org,a@example.org,1 High Street", want: "Ana Ruiz <ana@example.org> [] []"},
		{text: "Timestamp,Username,Your name,Affiliation\n2026/03/04 10:11:12,ana@example.org,Ana Ruiz,North", want: "Ana Ruiz <ana@example.org> [] [North]"},
		{text: "Username,Name\naruiz,Ana Ruiz", want: "Ana Ruiz <> [] []"},
		{text: "Given Name,Family Name,Email,Reviewer\nAna,Ruiz,ana@example.org,Yes", want: "Ana Ruiz <ana@example.org> [] []"},
		{text: "Reviewer,Email\nAna Ruiz,ana@example.org", want: "Ana Ruiz <ana@example.org> [] []"},
		{text: "Reviewer,Email\nYes,ana@example.org", want: `no column is headed "name"`, problem: true},
		{text: spanish, want: `--column name=HEADING --column email="Correo" --column roles="Rol"`, problem: true},
		{text: spanish, choice: PeopleColumns{Named: named{"name": "nombre", "email": "Correo", "roles": "Rol"}}, want: "Ana Ruiz <ana@example.org> [reviewer] []"},
		{text: spanish, choice: PeopleColumns{Named: named{"name": "Nombre"}, Ignored: []string{"Rol"}}, want: `--column email="Correo"`, problem: true},
		{text: spanish, choice: PeopleColumns{Named: named{"nome": "Nombre"}}, want: `"nome" is none of`, problem: true},
		{text: "name,email,mail\nAna,a@example.org,b@example.org", want: "a second one for email", problem: true},
		{text: "name,email,mail\nAna,a@example.org,b@example.org", choice: PeopleColumns{Named: named{"email": "mail"}}, want: "Ana <b@example.org> [] []"},
		{text: "ID,name\n1,Ana", choice: PeopleColumns{Ignored: []string{"id"}}, want: "Ana <> [] []"},
		{text: "Name;E-Mail\r\nJ\xfcrgen;j@example.org", want: "--encoding", problem: true},
		{text: string(workbook(t, nil, []any{"Our team"}, []any{"Name", "Email"}, []any{"Ana Ruiz", "ana@example.org"})), want: "Ana Ruiz <ana@example.org> [] []"},
	} {
		var found Findings
		var got string
		for _, p := range ReadPeople(File{Content: []byte(c.text)}, c.choice, &found) {
			var groups []string
			for _, group := range p.Groups {
				groups = append(groups, group.Name)
			}
			got += fmt.Sprintf("%s <%s> %v %v", p.Name, p.Email, p.Roles, groups)
		}
		if c.problem && (len(found.Problems) != 1 || !strings.Contains(found.Problems[0].Message, c.want)) || !c.problem && (got != c.want || found.Problems != nil) {
			t.Errorf("%.200q gave %q and %v, want %q", c.text, got, found.Problems, c.want)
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
		people := ReadPeople(File{Content: []byte("name,email,id\n" + rows)}, PeopleColumns{}, &found)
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
