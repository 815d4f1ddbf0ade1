"""Words that tell what a keyword is, for when no image-text model does. `_` stands for a space."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.replace("_", " ") for word in text.split())


# What people call the branch that holds names.
PEOPLE_BRANCHES = _words("""
    people person persons names name who faces family friends relatives colleagues
    personen leute menschen namen wer gesichter familie freunde verwandte mensen wie gezichten vrienden
    personnes gens noms qui visages famille amis personas gente nombres quién caras familia amigos
    persone nomi chi volti famiglia amici pessoas nomes quem rostos família persones oameni persoane
    personer människor mennesker folk vem hvem familj vänner venner fólk ihmiset henkilöt perhe ystävät
    inimesed cilvēki žmonės ludzie osoby rodzina znajomi lidé lidi rodina ľudia ljudi ljudje osebe osobe
    emberek személyek család kişiler insanlar aile люди персоны имена семья друзья особи хора људи
    άτομα άνθρωποι πρόσωπα אנשים أشخاص افراد लोग ผู้คน บุคคล orang người
    人物 人 人们 人們 家人 朋友 家族 友人 ピープル 사람 사람들 인물 가족
""")
PLACE_BRANCHES = _words("""
    places place locations location where countries country cities towns regions geography geo
    orte ort wo länder städte standorte plaatsen locaties waar landen steden
    lieux lieu endroits où pays villes lugares lugar dónde ubicaciones países ciudades sitios
    luoghi luogo dove paesi città località locais onde cidades llocs locuri
    platser steder stader var hvor staðir paikat kohad vietas vietos miejsca kraje miasta místa miesta
    mjesta mesta kraji helyek helyszínek országok yerler mekanlar ülkeler места место страны города місця
    τοποθεσίες μέρη מקומות أماكن مکان‌ها स्थान สถานที่ tempat địa_điểm
    場所 撮影地 地名 地点 地點 地方 位置 장소 위치
""")
# What may be filed there and is no name.
KINDS_OF_GATHERING = _words("people person crowd portrait group selfie couple wedding party")

# Each says what a person's sex or age is, whatever else the keyword holds.
PERSON_NOUNS = _words("""
    man men woman women boy boys girl girls gentleman gentlemen guy guys toddler toddlers teen teens teenager
    teenagers mother father mom mum dad daughter son sister brother wife husband aunt uncle niece nephew
    grandma grandpa grandmother grandfather granny grandparents grandchildren
    mann männer frau frauen junge jungen mädchen kind kinder kleinkind senioren oma opa mama papa tante onkel
    mutter tochter sohn vrouw vrouwen mannen meisje jongen kinderen
    homme hommes femme femmes fille filles garçon garçons enfant enfants bébé maman mamie papi
    hombre hombres mujer mujeres niño niños niña niñas chico chica bebé abuela abuelo
    uomo uomini donna donne ragazzo ragazza ragazzi bambino bambina bambini neonato nonna nonno
    homem homens mulher mulheres menino menina criança crianças bebê avó avô
    kvinna kvinne kvinde pojke flicka mies nainen poika tyttö lapsi lapset vauva
    mężczyzna kobieta chłopiec dziewczyna dziewczynka dziecko dzieci muž žena dítě děti
    férfi nő gyerek erkek kadın çocuk bebek мужчина женщина мальчик девочка девушка ребёнок ребенок дети
    бабушка дедушка 男性 女性 男の子 女の子 子供 子ども 赤ちゃん 男人 女人 男孩 女孩 儿童 孩子 宝宝 老人
    남자 여자 아이 아기 소년 소녀
""")
# These do so only alone, last, or before `people`: not in `baby elephant` or `german shepherd`.
PERSON_QUALITIES = _words("""
    male males female females lady ladies baby babies infant infants newborn child children kid kids
    youth young adult adults elderly senior seniors old_people transgender gay lesbian pregnant
    asian african european caucasian hispanic latino latina arab indian native_american american indigenous
    black_people white_people muslim jewish
""")

# Much-photographed places that the gazetteer's lists lack.
REGIONS = _words("""
    africa asia europe america oceania antarctica scandinavia caribbean uk usa nyc holland britain england
    scotland wales alps alpen alpes andes himalaya pyrenees dolomites dolomiten sahara patagonia siberia
    mallorca majorca menorca ibiza tenerife teneriffa lanzarote fuerteventura gran_canaria madeira azores
    crete kreta rhodes rhodos corfu santorini sicily sizilien sicilia sardinia sardinien sardegna corsica
    korsika corse sylt rügen usedom bali java phuket okinawa tasmania lofoten ostsee nordsee bodensee gardasee
    tyrol tirol südtirol bavaria allgäu schwarzwald tuscany toskana toscana provence brittany bretagne
    normandy normandie alsace andalusia catalonia algarve cornwall lapland yosemite yellowstone manhattan
    china chile kyoto osaka beijing delhi mumbai venice florence naples milan munich cologne krakow geneva
    seville porto edinburgh montreal new_york_city rio_de_janeiro cape_town 東京 京都 大阪 北京 上海
""")
# The gazetteer has these as names or towns, but on a photo they are the sea, a castle or a flower.
ALSO_THINGS = _words("see schloss essen wald fleur flor mar sol 海 花 空 雪 桜 山 森")

# Opinions, occasions and the state of one's work. They are not drafted, but are written if listed.
OPINIONS = _words("""
    me self myself us beautiful beauty pretty cute lovely nice cool awesome amazing great good best better top
    wow fun funny happy love life interesting interestingness explore explored favourite favourites favorite
    favorites misc miscellaneous other others various stuff things test todo done new old original edit edited
    copy print printed scan scanned scans upload uploaded unsorted unknown private public selected rejected
    travel trip vacation holiday holidays day today
""")
# Inside a run-together tag, these mark an award, a group or an account.
PRAISE = _words("""
    fave favo best award winner prize gold diamond platinum excellen perfect super awesome amazing impress
    finest master elite flickr insta photo pic shot gallery group club
""")

# What an image-text model learns each kind from. The kind of visible things also has the common things.
EXAMPLES = {
    "name": _words("""
        michael sarah emma david giulia pierre jürgen katrin olga javier yuki priya ahmed lars agnieszka
        uncle_tom mary_smith tante_inge 美咲 сергей
    """),
    "place": _words("""
        germany italy brazil california bavaria tuscany scotland london berlin lisbon chicago kyoto crete
        sardinia yosemite österreich espagne venezia 北京 москва
    """),
    "person": _words("""
        man woman boy girl baby teenager old_lady mädchen hombre enfant nonna 女性 мальчик asian_people
    """),
    "opinion": _words("""
        beautiful favourite award best_shot amazing myself love memories vacation 2015 explore flickrstars
        urlaub misc
    """),
    "thing": _words("""
        hund blume voiture plage montaña perro tramonto fiets 猫 花 дерево собака geburtstag heron tulip sushi
        macro red
    """),
}
