module Words = Set.Make (String)

let () =
  read_line () |> String.split_on_char ' ' |> Words.of_list |> Words.cardinal |> Printf.printf "%d\n"
