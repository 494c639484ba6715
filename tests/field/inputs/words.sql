create table lines (text);
.import words.txt lines
create index by_text on lines (text);
select substr(text, 1, 1), count(distinct substr(text, 5, 9)) from lines group by 1;
select count(*) from lines a join lines b on a.text = b.text;
